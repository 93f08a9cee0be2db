"""What differs between a package and its compiled text only because one is protobuf and the other is text."""

from __future__ import annotations

from e5tools.analysis.facts import PROVENANCE, Facts

# Apple's compiler writes these from the model's description.
_METADATA = (".attributes.UserMetadata", ".attributes.mldb_token")


def across_forms(old: Facts, new: Facts) -> None:
    """Make those differences provenance. Two programs of one form, and other kinds of file, are left alone."""
    programs = [facts.entities.get("program") for facts in (old, new)]
    if len({entity.facts[".form"].value for entity in programs if entity and ".form" in entity.facts}) < 2:
        return
    for path, entity in (*old.entities.items(), *new.entities.items()):
        # The compiler moves the description to `coremldata.bin`, and sorts a function's inputs by name.
        if path.startswith("description["):
            entity.category = PROVENANCE
        own = {"file": ".size", "program": ".version"}.get(path, ".inputs")
        for key, fact in entity.facts.items():
            if key == own or key.startswith(_METADATA):
                entity.facts[key] = fact._replace(category=PROVENANCE)
            elif key == ".opset" and fact.value == "ios26":  # texts have both names for what protobuf calls CoreML9
                entity.facts[key] = fact._replace(value="ios19")
