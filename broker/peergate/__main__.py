from peergate.cli.main import main

main()
