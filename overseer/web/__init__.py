"""The lab in a browser: `overseer web`, and `digest --format html`."""
