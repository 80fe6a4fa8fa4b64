from tercel.app.cli import main

main()
