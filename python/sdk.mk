# What the tests of the SDK and of buckets need.
