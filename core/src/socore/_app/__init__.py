"""What `core batch` and the plugins that add commands have in common. `socore.app` is its public face."""
