"""Charts, figures and the page."""
