package main

import _ "time/tzdata" // so that "timezone" works on a host without the package
