"""Pictures of results. They compute no statistics, and import matplotlib only when one is drawn."""
