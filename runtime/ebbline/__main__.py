from ebbline.cli import main

main(prog_name="ebbline")
