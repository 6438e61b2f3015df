package idemecho4_test

import (
	"log"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/pgidem/pgidem/contrib/idemecho4"
	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

var (
	client       *idem.Client        // from idem.New
	authenticate echo.MiddlewareFunc // yours: it sets "account"
)

func ExampleNew() {
	idempotent, err := idemecho4.New(client, idemhttp.Config{
		Scope: idemecho4.Scope(func(c echo.Context) (string, error) { return echo.ContextGet[string](c, "account") }),
	})
	if err != nil {
		log.Fatal(err)
	}
	e := echo.New()
	e.Use(authenticate, idempotent)
	e.POST("/charges", func(c echo.Context) error {
		key := idem.DownstreamKey(c.Request().Context(), "charge") // for the payment provider
		return c.JSON(http.StatusCreated, map[string]string{"charged_under": key})
	})
	log.Fatal(e.Start("localhost:8080"))
}
