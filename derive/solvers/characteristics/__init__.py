"""Laws where molecules act alone: in time, of several channels, and with delays or division."""
