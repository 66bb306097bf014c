"""What a plugin's author uses: decorators, protocols and settings."""
