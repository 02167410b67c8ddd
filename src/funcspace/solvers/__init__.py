"""The methods: checked machines and arrays in, numbers out."""
