"""The commands that document and export a schema, infer one from files, and list where files depart from one."""
