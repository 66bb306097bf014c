from liveoct.cli.main import main

main()
