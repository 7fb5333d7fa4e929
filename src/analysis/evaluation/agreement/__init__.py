"""Do several scores say the same about one person?"""
