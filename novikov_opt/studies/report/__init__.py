"""Results for a reader: as tables in a terminal or a notebook, and as one page."""
