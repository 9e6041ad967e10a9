"""Steps of real GPU profiles, edited to have a known cause of slowness."""
