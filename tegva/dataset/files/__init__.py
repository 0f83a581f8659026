"""How arrays and tables are laid out in Zarr chunks and Parquet files. Writing and reading both use this."""
