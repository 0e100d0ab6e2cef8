"""The tables that results offer and export."""
