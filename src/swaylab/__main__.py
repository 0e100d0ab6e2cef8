from swaylab.cli import main

raise SystemExit(main())
