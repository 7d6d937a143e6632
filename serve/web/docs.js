// Without `validatorUrl: null`, the viewer would send the document's address to swagger.io.
globalThis["SwaggerUIBundle"]({ url: "openapi.json", dom_id: "#manual", deepLinking: true, validatorUrl: null });
