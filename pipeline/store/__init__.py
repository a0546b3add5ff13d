"""The store: immutable, checksummed Zarr v3 packs. See docs/store-format.md."""
