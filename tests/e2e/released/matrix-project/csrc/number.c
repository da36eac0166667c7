long number(void) { return NUMBER; }
