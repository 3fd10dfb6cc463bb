"""What an upgrade breaks and fixes: the one rule behind `opfarm check` and the Compare page."""
