"""swaylab"""
