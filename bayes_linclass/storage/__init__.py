"""The saved-model format (docs/saving.md): a zip of JSON and arrays, with no code in it."""
