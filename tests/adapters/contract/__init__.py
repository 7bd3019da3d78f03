"""What every adapter must do. A new adapter, or way to use one, joins by adding a driver."""
