from bridge_lab.generate.files import rewrite

if __name__ == "__main__":
    rewrite()
