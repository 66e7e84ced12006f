from ftran.cli.main import main

main()
