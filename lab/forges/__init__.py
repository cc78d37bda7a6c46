"""Reading and changing pull requests on a forge. Start with `connection.connect`; only it loads the HTTP library."""
