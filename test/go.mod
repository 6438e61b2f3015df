module github.com/pgidem/pgidem/test

go 1.26.0

require github.com/pgidem/pgidem v0.0.0

replace github.com/pgidem/pgidem => ../
