# What capturing from live jobs links.
