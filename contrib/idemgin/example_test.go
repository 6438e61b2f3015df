package idemgin_test

import (
	"log"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pgidem/pgidem/contrib/idemgin"
	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

var (
	client       *idem.Client    // from idem.New
	authenticate gin.HandlerFunc // yours: it sets "account"
)

func ExampleNew() {
	idempotent, err := idemgin.New(client, idemhttp.Config{
		Scope: idemgin.Scope(func(c *gin.Context) (string, error) { return c.GetString("account"), nil }),
	})
	if err != nil {
		log.Fatal(err)
	}
	router := gin.New()
	router.Use(gin.Recovery(), authenticate, idempotent)
	router.POST("/charges", func(c *gin.Context) {
		key := idem.DownstreamKey(c.Request.Context(), "charge") // for the payment provider
		c.JSON(http.StatusCreated, gin.H{"charged_under": key})
	})
	log.Fatal(router.Run("localhost:8080"))
}
