"""Pull requests on GitHub, Gitea and Forgejo. `connection.connect` is the way in; only it loads the HTTP library."""
