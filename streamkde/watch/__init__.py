"""What `streamkde watch` is made of: see docs/live-feeds.md."""
