"""The HTTP front door. `app.create_app` builds it, and needs the `server` extra."""
