from pyramid_cli.main import main

main(prog_name="pyramid")
