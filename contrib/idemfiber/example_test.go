package idemfiber_test

import (
	"log"

	"github.com/gofiber/fiber/v3"

	"github.com/pgidem/pgidem/contrib/idemfiber"
	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

var (
	client       *idem.Client  // from idem.New
	authenticate fiber.Handler // yours: it sets "account"
)

func ExampleNew() {
	idempotent, err := idemfiber.New(client, idemhttp.Config{
		Scope: idemfiber.Scope(func(c fiber.Ctx) (string, error) { return fiber.Locals[string](c, "account"), nil }),
	})
	if err != nil {
		log.Fatal(err)
	}
	app := fiber.New()
	app.Use(authenticate, idempotent)
	app.Post("/charges", func(c fiber.Ctx) error {
		key := idem.DownstreamKey(c.Context(), "charge") // for the payment provider
		return c.Status(fiber.StatusCreated).JSON(fiber.Map{"charged_under": key})
	})
	log.Fatal(app.Listen("localhost:8080"))
}
