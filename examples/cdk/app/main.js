// @ts-check
// Two stacks, the second of which reads the first. `terraform_data` stands in for a provider's resources, so that this
// runs with no cloud account.
const { App, TerraformOutput, TerraformResource, TerraformStack, TerraformVariable } = require("cdktn");

class PrefixedStack extends TerraformStack {
  /** @type {string} plangate sets it to the environment's prefix. */
  prefix = new TerraformVariable(this, "prefix", { type: "string" }).stringValue;

  /**
   * @param {string} id
   * @param {unknown} input
   * @returns {TerraformResource}
   */
  resource(id, input) {
    const resource = new TerraformResource(this, id, { terraformResourceType: "terraform_data" });
    resource.addOverride("input", input);
    return resource;
  }
}

const app = new App();

const network = new PrefixedStack(app, "network");
const subnet = network.resource("subnet", `${network.prefix}-subnet`);

const web = new PrefixedStack(app, "web");
const site = web.resource("site", { name: `${web.prefix}-site`, subnet: subnet.getStringAttribute("output") });
new TerraformOutput(web, "placed", { value: site.getAnyMapAttribute("output") });

app.synth();
