"""Work on schemas: where files depart from one, inferring one from files, recovering one from code."""
