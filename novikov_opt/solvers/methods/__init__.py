"""One file a method. Each proposes candidates, and none grades its own work."""
