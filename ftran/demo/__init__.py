"""The servers and keys that `ftran demo` and the tests run against."""
