"""The aiohttp front of the api layer."""
