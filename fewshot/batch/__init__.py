"""Large runs: results that outlive a kill, photos copied into class folders, and Ray."""
