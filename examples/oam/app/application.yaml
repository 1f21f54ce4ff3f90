apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: shop
spec:
  components:
    - name: orders
      type: database
      properties:
        name: orders
        size_gb: 20
      outputs:
        - name: orders-host
          valueFrom: output.status.apply.outputs.HOST.value

    - name: storefront
      type: web-app
      dependsOn: [orders]
      properties:
        name: storefront
        settings:
          GREETING: Welcome
      inputs:
        - from: orders-host
          parameterKey: settings.DATABASE_HOST
