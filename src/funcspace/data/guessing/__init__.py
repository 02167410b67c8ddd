"""The rules that settle what a file does not declare. docs/data.md states each of them."""
