from wheelkiln.cli import main

raise SystemExit(main())
