"""What every belief shares: propose actions, blend cases, and choose."""
