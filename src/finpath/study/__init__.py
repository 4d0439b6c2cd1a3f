"""The cleaned and validated form of the inputs. No later stage reads the user's files."""
