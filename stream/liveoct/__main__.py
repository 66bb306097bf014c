from liveoct.cli import main

main()
