"""The subcommands of `schema`, apart from `recover`, which has a folder of its own.

reference.py   `docs`: the reference page of E5; register_page.py makes that of the HWX registers
export.py      `export`: the E5 schema or the HWX registers as text
infer.py       `infer`: one schema that reads many files
drift.py       `drift`: where files depart from a schema
specimens.py   finds and reads the files for `infer` and `drift`
"""
