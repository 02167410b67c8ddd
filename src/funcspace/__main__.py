from funcspace.cli.main import main

raise SystemExit(main())
