from kokanee.cli.main import main

main()
